import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/**
 * Opens many sessions, each of which leads a latch of its own and keeps reading. For each line that it reads, it says
 * what they have noticed since the line before.
 */
public final class LatchHolders {
    private static final int READ_INTERVAL_MS = 200;

    private static final AtomicInteger disconnections = new AtomicInteger();
    private static final AtomicInteger expiries = new AtomicInteger();
    private static final AtomicInteger depositions = new AtomicInteger();
    private static final AtomicLong longestReadNs = new AtomicLong();

    public static void main(String[] arguments) throws Exception {
        List<CuratorFramework> clients = new ArrayList<>();
        for (int count = Integer.parseInt(arguments[1]); count > 0; count--) {
            clients.add(lead(arguments[0], Integer.parseInt(arguments[2]), "/latches/" + count));
        }
        for (CuratorFramework client : clients) {
            Thread reader = new Thread(() -> keepReading(client));
            reader.setDaemon(true);
            reader.start();
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        do {
            for (CuratorFramework client : clients) {
                read(client);
            }
            System.out.printf(
                    "noticed: {\"disconnections\": %d, \"expiries\": %d, \"depositions\": %d, \"pause_ms\": %d}%n",
                    disconnections.getAndSet(0),
                    expiries.getAndSet(0),
                    depositions.getAndSet(0),
                    longestReadNs.getAndSet(0) / 1_000_000);
        } while (input.readLine() != null);
    }

    private static CuratorFramework lead(String address, int sessionTimeoutMs, String path) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.newClient(
                address, sessionTimeoutMs, sessionTimeoutMs, new RetryForever(100));
        client.getConnectionStateListenable().addListener((unused, state) -> {
            if (state == ConnectionState.SUSPENDED) {
                disconnections.incrementAndGet();
            } else if (state == ConnectionState.LOST) {
                expiries.incrementAndGet();
            }
        });
        client.start();
        LeaderLatch latch = new LeaderLatch(client, path);
        latch.addListener(new LeaderLatchListener() {
            @Override
            public void isLeader() {}

            @Override
            public void notLeader() {
                depositions.incrementAndGet();
            }
        });
        latch.start();
        latch.await();
        return client;
    }

    private static void keepReading(CuratorFramework client) {
        try {
            while (true) {
                read(client);
                Thread.sleep(READ_INTERVAL_MS);
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void read(CuratorFramework client) throws Exception {
        long began = System.nanoTime();
        client.checkExists().forPath("/latches");
        longestReadNs.accumulateAndGet(System.nanoTime() - began, Math::max);
    }
}
