#!/bin/bash
# Usage: try-tls.sh INPUT [options of gridpeak run]
# Runs a job over mutual TLS with the client, the scheduler and two workers each in a network
# namespace of its own, then shows that a client without a certificate is turned away.
# Needs Linux with user namespaces, iproute2 and openssl, and gridpeak's environment on PATH.
set -euo pipefail
: "${1:?usage: try-tls.sh INPUT [options of gridpeak run]}"

# All of it happens inside new namespaces with no way out. The kernel removes them, with their
# links and processes, when this script ends.
if [ -z "${TRY_TLS_INSIDE:-}" ]; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    TRY_TLS_INSIDE=1 TMPDIR=$work \
        unshare --map-root-user --net --mount --pid --mount-proc --kill-child "$0" "$@"
    exit
fi
here=$(dirname "$0")
mount -t tmpfs none /run  # for `ip netns`
ip link add switch type bridge
ip link set switch up

add_node() {
    ip netns add "$1"
    ip link add "$1" type veth peer name eth0 netns "$1"
    ip link set "$1" master switch up
    ip -n "$1" address add "$2/24" dev eth0
    ip -n "$1" link set eth0 up
    ip -n "$1" link set lo up
}

# serve NODE ROLE ARGUMENTS... returns once the process has logged its address.
serve() {
    local node=$1 role=$2
    shift 2
    ip netns exec "$node" dask "$role" "$@" --protocol tls \
        --no-dashboard --dashboard-address 127.0.0.1:0 --tls-ca-file "$GRIDPEAK_TLS/ca.pem" \
        --tls-cert "$GRIDPEAK_TLS/$role.pem" --tls-key "$GRIDPEAK_TLS/$role.key" \
        >"$TMPDIR/$node.log" 2>&1 &
    until grep -sE "Scheduler at:|Registered to:" "$TMPDIR/$node.log"; do
        kill -0 $! || { cat "$TMPDIR/$node.log"; exit 1; }
        sleep 0.1
    done
}

export GRIDPEAK_TLS=$TMPDIR/keys GRIDPEAK_SCHEDULER=10.0.0.1:8786
"$here/make-certificates.sh" "$GRIDPEAK_TLS" 2>/dev/null
add_node scheduler 10.0.0.1
add_node worker1 10.0.0.2
add_node worker2 10.0.0.3
add_node client 10.0.0.4
serve scheduler scheduler --host 10.0.0.1 --port 8786
serve worker1 worker "tls://$GRIDPEAK_SCHEDULER" --host 10.0.0.2 --nthreads 1
serve worker2 worker "tls://$GRIDPEAK_SCHEDULER" --host 10.0.0.3 --nthreads 1

echo "== With a certificate"
ip netns exec client gridpeak run "$@" "$TMPDIR/out" --cluster-config "$here/tls.yaml"
test -f "$TMPDIR/out/_SUCCESS"

echo "== Without one"
ip netns exec client timeout 20 openssl s_client -connect "$GRIDPEAK_SCHEDULER" -quiet \
    -CAfile "$GRIDPEAK_TLS/ca.pem" </dev/null >/dev/null 2>&1 || true
grep -m1 "PEER_DID_NOT_RETURN_A_CERTIFICATE" "$TMPDIR/scheduler.log"
for protocol in tls tcp; do
    status=0
    ip netns exec client gridpeak run "$@" "$TMPDIR/refused" \
        --scheduler "$protocol://$GRIDPEAK_SCHEDULER" || status=$?
    test "$status" = 2
    test ! -e "$TMPDIR/refused"
done
echo "== The job ran over TLS, and the client without a certificate was turned away"
