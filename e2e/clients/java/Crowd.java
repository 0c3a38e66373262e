import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooKeeper;

/** Opens many sessions, and for each line that it reads says how many of them have been lost. */
public final class Crowd {
    public static void main(String[] arguments) throws Exception {
        List<ZooKeeper> clients = new ArrayList<>();
        for (int count = Integer.parseInt(arguments[1]); count > 0; count--) {
            clients.add(new ZooKeeper(arguments[0], Integer.parseInt(arguments[2]), event -> {}));
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        do {
            int lost = 0;
            for (ZooKeeper client : clients) {
                lost += lives(client) ? 0 : 1;
            }
            System.out.println("lost: " + lost);
        } while (input.readLine() != null);
    }

    private static boolean lives(ZooKeeper client) throws Exception {
        while (true) {
            try {
                client.exists("/", false);
                return true;
            } catch (KeeperException.SessionExpiredException expired) {
                return false;
            } catch (KeeperException.ConnectionLossException reconnecting) {
                Thread.sleep(100);
            }
        }
    }
}
