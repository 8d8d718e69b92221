/* A gambler bets 1 at a time, until they have 0 or 10.
 *
 *   cc -O2 -o ruin ruin.c
 *   decisionsim sweep -m --command './ruin {start} {seed}' start=2,5,8 replicates=1000
 */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **given) {
    if (count != 3) {
        fprintf(stderr, "usage: ruin START SEED\n");
        return 2;
    }
    int money = atoi(given[1]), bets = 0;
    srandom(atoi(given[2]));
    for (; money > 0 && money < 10; bets++) money += random() > RAND_MAX / 2 ? 1 : -1;
    printf("{\"won\": %s, \"bets\": %d}\n", money ? "true" : "false", bets);
    return 0;
}
