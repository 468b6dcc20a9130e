# Sourced inside scripts/sandbox.sh. The host is 192.0.2.2, and its router 192.0.2.1.
# Beyond it, 198.51.100.1 serves the web and DNS, and has no route back to any pod.
cd "$W" || exit
exec 2>&1
mkdir bin www files
cp "$PEER" files/peer
cp "$FILES/podinit" bin/
cp -a "$FILES/rootfs" fs
export PATH=$W/bin:$PATH:/usr/sbin:/sbin PODINIT_ROOT=$W/state
unset PODINIT_NETWORK PEER

# The machine's own node may be for root alone.
mount -t tmpfs -o mode=755 tmpfs /dev/net
mknod -m 666 /dev/net/tun c 10 200

await() { until "$@" >/dev/null 2>&1; do sleep .02; done; }
not() { ! "$@"; }
get() { busybox wget -qO- -Y off "$1"; }
world() { ip netns exec world "$@"; }

# serve [world] ROLE ARG...: returns once the peer listens.
serve() {
  local where=
  [ "$1" != world ] || { where=world; shift; }
  read -r _ < <($where files/peer peer "$@" 2>&1)
}

ip netns add world
ip link add uplink type veth peer name downlink netns world
ip addr add 192.0.2.2/24 dev uplink
ip link set uplink up
ip -n world -batch - <<END
addr add 192.0.2.1/24 dev downlink
addr add 198.51.100.1/32 dev lo
link set lo up
link set downlink up
END
ip route add default via 192.0.2.1
echo 'hello from afar' >www/index.html
world busybox httpd -p 198.51.100.1:80 -h "$W/www"
serve world dns 198.51.100.1:53 198.51.100.1
echo 'nameserver 198.51.100.1' >/etc/resolv.conf

# pod NAME SCRIPT [FIELDS]: writes NAME.yaml.
pod() {
  printf 'apps:\n- name: app\n  rootfs: fs\n  command: [sh, -c, "%s"]\n%s\n' "$2" "${3:-}" >"$1.yaml"
}
pod fetch 'wget -qO- http://web.example/'
pod idle 'exec sleep 1000' 'terminationGracePeriodSeconds: 0'

# pids COMMAND-LINE-PATTERN: a zombie has no command line.
pids() { grep -las "^$1" /proc/[0-9]*/cmdline | cut -d/ -f3; }
init_of() { pids "podinit.pod.$1.\$"; }
pasta_runs() { [ -n "$(pids 'pasta.--foreground')" ]; }

# Prints whatever is left of any pod's network.
remains() {
  ip -o link show type veth | grep -v uplink
  iptables-save | grep -E 'podinit|10\.(87|99)\.|CNI-[0-9a-f]{8}' | grep -v 'podinit0 .* -j DROP'
  find /var/lib/cni -name '10.*' 2>/dev/null
  find state/pods -name network 2>/dev/null
  pids 'pasta.--foreground'
  true
}

# hide PROGRAM: as if it were not installed.
hide() { mount --bind /dev/null "$(readlink -f "$1")"; }

mkdir plugins net.d
for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do [ ! -x $dir/bridge ] || CNI=$dir; done
echo "network: {configDirs: [net.d], pluginDirs: [plugins, $CNI]}" >config.yaml

# cni NAME TYPE [FIELDS [PLUGINS]]: writes a named network.
cni() {
  cat >"net.d/10-$1.conflist" <<END
{"cniVersion": "1.0.0", "name": "$1", "plugins": [{"type": "$2", "bridge": "lab0", "isDefaultGateway": true, "ipMasq": true, ${3:-}
  "ipam": {"type": "host-local", "subnet": "10.99.0.0/24"}} ${4:-}]}
END
}

# ipv6: the host is also 2001:db8::2, and its router 2001:db8::1.
ipv6() {
  ip addr add 2001:db8::2/64 dev uplink nodad
  ip -n world addr add 2001:db8::1/64 dev downlink nodad
  ip -6 route add default via 2001:db8::1
}

# mirrors ADDRESS...: writes a Pod, a Deployment and a Knative Service whose app tells each client its address.
# The first address must have port 80. They need --image fs=./fs.
mirrors() {
  ln -f files/peer fs/bin/peer
  local app="image: fs, command: [peer, peer, mirror$(printf ', "%s"' "$@")]"
  local spec="{containers: [{name: app, $app, readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1},
    env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}]}"
  echo "{apiVersion: v1, kind: Pod, metadata: {name: lone}, spec: $spec}" >lone.yaml
  echo "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b}}, spec: $spec}}}" >web.yaml
  echo "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: fn}, spec: {template: {spec:
    {containers: [{$app, ports: [{containerPort: 80, name: http1}]}]}}}}" >fn.yaml
}

# $AS is empty, or "user" after asUser.
start_pod() { $AS podinit run -d --image fs=./fs "$@" >/dev/null && $AS podinit wait --for ready "${1%.yaml}"; }
apply() { $AS podinit apply --wait --image fs=./fs "$@" >log 2>&1 || cat log; }

# both HOST:POD...: the flags that publish each over TCP and UDP.
both() { for port; do echo "-p $port -p $port/udp"; done; }
ask() { files/peer peer ask "$@"; }

# inside POD COMMAND...: runs a program of the host in the pod's network.
inside() { nsenter -t "$(init_of "$1")" -n "${@:2}"; }
