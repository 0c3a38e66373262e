import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/**
 * Takes an address, and logins as SECTION:SERVICE. Each creates a node of its own, and then says who it is, whom its
 * node's ACL names, and whose nodes it can read.
 */
public final class KerberosClient {
    public static void main(String[] arguments) throws Exception {
        Script.exitOnAnyFailure();
        Map<String, ZooKeeper> clients = new LinkedHashMap<>();
        for (int index = 1; index < arguments.length; index++) {
            String[] login = arguments[index].split(":");
            ZooKeeper client = logIn(arguments[0], login[0], login[1]);
            client.create("/" + login[0], null, Ids.CREATOR_ALL_ACL, CreateMode.PERSISTENT);
            clients.put(login[0], client);
        }
        for (var entry : clients.entrySet()) {
            ZooKeeper client = entry.getValue();
            var identities = client.whoAmI().stream().map(it -> it.getAuthScheme() + ":" + it.getUser()).sorted();
            var acl = client.getACL("/" + entry.getKey(), null).stream().map(it -> it.getId().getId());
            var readable = clients.keySet().stream().filter(name -> mayRead(client, "/" + name));
            System.out.println(identities.toList() + " owns " + acl.toList() + " reads " + readable.toList());
        }
        System.exit(0);
    }

    private static ZooKeeper logIn(String address, String section, String service) throws Exception {
        ZKClientConfig config = new ZKClientConfig();
        config.setProperty(ZKClientConfig.LOGIN_CONTEXT_NAME_KEY, section);
        config.setProperty(ZKClientConfig.ZOOKEEPER_SERVER_PRINCIPAL, service + "/localhost");
        CountDownLatch authenticated = new CountDownLatch(1);
        ZooKeeper client = new ZooKeeper(address, Script.SESSION_TIMEOUT_MS, event -> {
            if (event.getState() == KeeperState.SaslAuthenticated) {
                authenticated.countDown();
            }
        }, config);
        Script.await(section + " has logged in", () -> authenticated.getCount() == 0);
        return client;
    }

    private static boolean mayRead(ZooKeeper client, String path) {
        try {
            client.getData(path, false, null);
            return true;
        } catch (KeeperException.NoAuthException refused) {
            return false;
        } catch (KeeperException | InterruptedException failure) {
            throw new AssertionError(failure);
        }
    }
}
