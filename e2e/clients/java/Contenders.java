import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.retry.RetryOneTime;
import org.apache.zookeeper.KeeperException;

/**
 * Lets many contend in each recipe, at the path of its name, and says how many hold. Its arguments are the members, the
 * recipes, and how many should win.
 */
public final class Contenders {
    private static final int CONTENDERS = 8;
    /** How long a contender that should lose is given to win. */
    private static final int CHANCE_MS = 100;

    public static void main(String[] arguments) throws Exception {
        Script.exitOnAnyFailure();
        CuratorFramework client = CuratorFrameworkFactory.newClient(arguments[0], new RetryOneTime(100));
        client.start();
        int winners = Integer.parseInt(arguments[2]);
        for (String recipe : arguments[1].split(",")) {
            int holders = 0;
            for (int index = 0; index < CONTENDERS; index++) {
                holders += wins(client, recipe, index < winners ? Script.PATIENCE_S * 1000 : CHANCE_MS) ? 1 : 0;
            }
            System.out.println("holders of " + recipe + ": " + holders);
        }
        Script.pass();
    }

    private static boolean wins(CuratorFramework client, String recipe, int waitMs) throws Exception {
        String path = "/" + recipe;
        return switch (recipe) {
            case "InterProcessMutex" -> acquires(new InterProcessMutex(client, path), waitMs);
            case "InterProcessReadWriteLock" -> acquires(new InterProcessReadWriteLock(client, path).writeLock(), waitMs);
            case "InterProcessSemaphoreMutex" -> acquires(new InterProcessSemaphoreMutex(client, path), waitMs);
            case "LeaderLatch" -> {
                LeaderLatch latch = new LeaderLatch(client, path);
                latch.start();
                yield latch.await(waitMs, TimeUnit.MILLISECONDS);
            }
            case "LeaderSelector" -> {
                CountDownLatch leads = new CountDownLatch(1);
                new LeaderSelector(client, path, new LeaderSelectorListenerAdapter() {
                    @Override
                    public void takeLeadership(CuratorFramework unused) throws InterruptedException {
                        leads.countDown();
                        Thread.currentThread().join();
                    }
                }).start();
                yield leads.await(waitMs, TimeUnit.MILLISECONDS);
            }
            default -> throw new IllegalArgumentException(recipe);
        };
    }

    private static boolean acquires(InterProcessLock lock, int waitMs) throws Exception {
        try {
            return lock.acquire(waitMs, TimeUnit.MILLISECONDS);
        } catch (KeeperException.BadArgumentsException refused) {
            return false;
        }
    }
}
