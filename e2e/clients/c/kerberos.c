/* Takes an address and a service. Logs in by GSSAPI, creates /c, and prints whom its ACL names. */

#include <sasl/sasl.h>
#include <stdio.h>
#include <zookeeper/zookeeper.h>

int main(int count, char **arguments) {
    if (count != 3 || sasl_client_init(NULL) != SASL_OK) {
        return 2;
    }
    zoo_sasl_params_t sasl = {
        .service = arguments[2],
        .host = "localhost",
        .mechlist = "GSSAPI",
        .callbacks = zoo_sasl_make_basic_callbacks("", NULL, NULL),
    };
    zhandle_t *client = zookeeper_init_sasl(arguments[1], NULL, 30000, NULL, NULL, 0, NULL, &sasl);

    /* The library holds requests back until it has authenticated. */
    struct ACL_vector acl;
    int error = zoo_create(client, "/c", NULL, -1, &ZOO_CREATOR_ALL_ACL, 0, NULL, 0);
    if (error != ZOK || (error = zoo_get_acl(client, "/c", &acl, NULL)) != ZOK) {
        fprintf(stderr, "%s\n", zerror(error));
        return 1;
    }
    for (int index = 0; index < acl.count; index++) {
        printf("%s:%s\n", acl.data[index].id.scheme, acl.data[index].id.id);
    }
    return zookeeper_close(client);
}
