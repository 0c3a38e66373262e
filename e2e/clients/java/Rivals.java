import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.framework.state.SessionConnectionStateErrorPolicy;
import org.apache.curator.retry.RetryForever;

/**
 * One client for each address, all contending for a lock and standing in an election. For each line that it reads, it
 * waits until every client has had the lock again, and says what has gone wrong so far.
 */
public final class Rivals {
    private static final AtomicInteger HOLDERS = new AtomicInteger();
    private static final AtomicInteger OVERLAPS = new AtomicInteger();
    private static final AtomicInteger LOST = new AtomicInteger();

    public static void main(String[] addresses) throws Exception {
        Script.exitOnAnyFailure();
        List<LeaderLatch> latches = new ArrayList<>();
        List<AtomicInteger> grants = new ArrayList<>();
        for (String address : addresses) {
            CuratorFramework client = connect(address);
            LeaderLatch latch = new LeaderLatch(client, "/election", "rival-" + latches.size());
            latch.start();
            latches.add(latch);
            AtomicInteger granted = new AtomicInteger();
            grants.add(granted);
            new Thread(() -> contend(client, granted)).start();
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        do {
            for (AtomicInteger granted : grants) {
                int before = granted.get();
                Script.await("another grant", () -> granted.get() > before + 1);
            }
            Script.await("a leader", () -> latches.stream().anyMatch(LeaderLatch::hasLeadership));
            List<String> leaders = latches.stream().filter(LeaderLatch::hasLeadership).map(LeaderLatch::getId).toList();
            System.out.println("overlaps: " + OVERLAPS + ", lost: " + LOST + ", leaders: " + leaders);
        } while (input.readLine() != null);
    }

    private static CuratorFramework connect(String address) {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(address)
                .sessionTimeoutMs(40_000)
                .connectionStateErrorPolicy(new SessionConnectionStateErrorPolicy())
                .retryPolicy(new RetryForever(100))
                .build();
        client.getConnectionStateListenable()
                .addListener((unused, state) -> LOST.addAndGet(state == ConnectionState.LOST ? 1 : 0));
        client.start();
        return client;
    }

    private static void contend(CuratorFramework client, AtomicInteger granted) {
        InterProcessMutex lock = new InterProcessMutex(client, "/lock");
        try {
            while (true) {
                lock.acquire();
                OVERLAPS.addAndGet(HOLDERS.incrementAndGet() - 1);
                Thread.sleep(20);
                granted.incrementAndGet();
                HOLDERS.decrementAndGet();
                lock.release();
            }
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }
}
