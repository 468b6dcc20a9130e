package network

import "testing"

func TestAPodReachesOutByName(t *testing.T) {
	inEachNetwork(t, `
		podinit run -q --net $NET fetch.yaml
		remains
		echo '# a resolver on loopback'
		serve dns 127.0.0.1:53 198.51.100.1
		printf 'search example\nnameserver 127.0.0.1\n' >/etc/resolv.conf
		pod short 'wget -qO- http://web/; grep search /etc/resolv.conf'
		podinit run -q --net $NET short.yaml
		echo '# the stub of systemd-resolved'
		serve dns 127.0.0.53:53 198.51.100.1
		echo 'nameserver 127.0.0.53' >/etc/resolv.conf
		podinit run -q --net $NET fetch.yaml
		remains`, `
hello from afar
# a resolver on loopback
hello from afar
search example
# the stub of systemd-resolved
hello from afar`)
}

func TestATruncatedAnswerIsAskedForAgainOverTCP(t *testing.T) {
	inEachNetwork(t, `
		echo '{apps: [{name: app, command: [/tmp/peer, peer, look-up, big.example.], volumeMounts: [{name: files, mountPath: /tmp}]}], volumes: [{name: files, hostPath: {path: files}}]}' >big.yaml
		serve dns 127.0.0.1:53 198.51.100.4
		serve dns '[::1]:53' 198.51.100.6
		for server in 127.0.0.1 ::1; do
			echo "nameserver $server" >/etc/resolv.conf
			podinit run -q --net $NET big.yaml
		done`, `
map[[198.51.100.4] <nil>:20]
map[[198.51.100.6] <nil>:20]`)
}

func TestPastaOverIPv6(t *testing.T) {
	inLab(t, `
		ipv6
		world busybox httpd -p '[2001:db8::1]:80' -h "$W/www"
		busybox httpd -p '[2001:db8::2]:80' -h "$W/www"
		await get 'http://[2001:db8::1]/'
		pod six 'grep six /etc/hosts; wget -qO- http://[2001:db8::1]/ http://[2001:db8::2]/'
		podinit run -q six.yaml
		echo '# and no IPv4'
		ip route del default
		echo 'nameserver 2001:db8::1' >/etc/resolv.conf
		podinit run -q six.yaml`, `
10.0.2.100	six
fd00:0:0:2::100	six
hello from afar
hello from afar
# and no IPv4
fd00:0:0:2::100	six
hello from afar
hello from afar`)
}

func TestAPodThatServesDNSKeepsThePort(t *testing.T) {
	inLab(t, `
		echo 'nameserver 127.0.0.1' >/etc/resolv.conf
		pod server 'cat /etc/resolv.conf; netstat -lun | grep -c :53 || :' '  ports: [{containerPort: 53, protocol: UDP}]'
		podinit run -q --net bridge server.yaml
		serve dns 127.0.0.1:53 198.51.100.1
		pod published 'cat /etc/resolv.conf; netstat -ltun | grep -c :53; wget -qO- http://web.example/'
		podinit run -q --net pasta published.yaml -p 5353:53/udp`, `
podinit: warning: the pod has no name server: cannot relay port 53 to the host's 127.0.0.1: the pod uses that port itself; set dnsConfig.nameservers
0
nameserver 10.0.2.3
0
hello from afar`)
}

// The stub knows the names of a VPN, say, which the servers behind it must not be asked for.
func TestABridgedPodAsksTheStubUnlessItServesDNS(t *testing.T) {
	inLab(t, `
		mkdir -p /run/systemd/resolve
		echo 'nameserver 198.51.100.1' >/run/systemd/resolve/resolv.conf
		printf 'nameserver 127.0.0.53\noptions edns0\n' >/etc/resolv.conf
		serve dns 127.0.0.53:53 198.51.100.1
		pod show 'cat /etc/resolv.conf; wget -qO- http://web.example/' 'dnsConfig: {searches: [extra]}'
		podinit run -q --net bridge show.yaml
		podinit run -q --net bridge show.yaml -p 5353:53/udp`, `
search extra
nameserver 127.0.0.53
options edns0
hello from afar
search extra
nameserver 198.51.100.1
options edns0
hello from afar`)
}

func TestANeighbourReachesOnlyTheBridgesPublishedPorts(t *testing.T) {
	inLab(t, `
		mirrors :80
		ip -n world route add 10.87.0.0/16 via 192.0.2.2
		start_pod lone.yaml --net bridge -p 8080:80
		podinit run -q --rm --net bridge fetch.yaml
		world files/peer peer ask tcp 192.0.2.2 8080
		ask tcp 10.87.0.2 80
		world files/peer peer ask tcp 10.87.0.2 80 >answer &
		await eval "test -s answer || iptables -vxnL FORWARD | grep -E '^ *[1-9].*DROP'"
		cat answer
		iptables -S FORWARD | grep -c DROP`, `
hello from afar
192.0.2.1
10.87.0.1
1`)
}

func TestAPodKnowsAndServesItsAddress(t *testing.T) {
	inEachNetwork(t, `
		cat >web.yaml <<'END'
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: www, hostPath: {path: www}}, {name: files, hostPath: {path: files}}]
  containers:
  - name: own
    image: fs
    command: [httpd, -f, -h, /www, -p, "$(POD_IP):80"]
    env: &env
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
    - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
    volumeMounts: [{name: www, mountPath: /www}]
    readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
  - name: loopback
    image: fs
    command: [httpd, -f, -h, /www, -p, "127.0.0.1:81"]
    volumeMounts: [{name: www, mountPath: /www}]
    readinessProbe: {tcpSocket: {port: 81}, periodSeconds: 1}
  - {name: own-udp, image: host, command: [/tmp/peer, peer, echo, "$(POD_IP):82"], env: *env, volumeMounts: [{name: files, mountPath: /tmp}]}
  - {name: loopback-udp, image: host, command: [/tmp/peer, peer, echo, "127.0.0.1:83"], volumeMounts: [{name: files, mountPath: /tmp}]}
END
		sed -i "s|path: |path: $W/|g" web.yaml
		podinit run -d --net $NET --image fs=./fs --image host=/ web.yaml -p 8080:80 -p 8081:81 -p 8082:82/udp -p 8083:83/udp
		podinit wait --for ready --timeout 1m
		podinit status -o json | grep -E '"(podIP|hostIP|ip)"' | tr -d ' ,'
		podinit exec web/own -- sh -c 'echo $POD_IP $POD_IPS $HOST_IP; grep web /etc/hosts'
		world busybox wget -qO- -Y off http://192.0.2.2:8080/
		get http://127.0.0.1:8081/
		for app in own-udp loopback-udp; do await eval "podinit logs web/$app | grep listening"; done
		fs/bin/payload ask-udp 127.0.0.1:8082 own
		fs/bin/payload ask-udp 127.0.0.1:8083 loopback
		podinit stop
		remains`, `
web
"hostIP":"192.0.2.2"
"ip":"192.0.2.2"
"podIP":"$POD"
"ip":"$POD"
$POD $POD 192.0.2.2
$POD	web
hello from afar
hello from afar
own
loopback`)
}

// Each connection that the client ends leaves one of the relay's ports in TIME_WAIT, for a minute.
func TestABusyPortReusesThePodsPorts(t *testing.T) {
	inLab(t, `
		cat >busy.yaml <<END
apps: [{name: app, command: [/tmp/peer, peer, echo, "10.0.2.100:7"], volumeMounts: [{name: files, mountPath: /tmp}]}]
volumes: [{name: files, hostPath: {path: files}}]
securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: "40000 40001"}]}
END
		podinit run -d --net pasta busy.yaml -p 7007:7
		began=$SECONDS
		for word in one two three four; do await eval "echo $word | busybox nc 127.0.0.1 7007 | grep $word"; done
		[ $((SECONDS - began)) -lt 60 ] && echo reused`, `
busy
reused`)
}

func TestAProbeStaysInAPodThatHasLostItsAddress(t *testing.T) {
	inLab(t, `
		pod mover 'ip addr flush eth0; ip addr add 10.87.0.3/16 dev eth0; until [ -e /go ]; do sleep .02; done' '  securityContext: {capabilities: {add: [NET_ADMIN]}}
  lifecycle: {preStop: {httpGet: {port: 80}}}
terminationGracePeriodSeconds: 1'
		podinit run -d --net bridge mover.yaml -p 8080:80
		await eval 'podinit exec mover -- ip addr | grep 10.87.0.3'
		ip addr add 10.87.0.2/16 dev podinit0
		busybox httpd -vv -f -p 10.87.0.2:80 -h www 2>asked &
		await get http://10.87.0.2/
		podinit exec mover -- wget -qO- http://10.87.0.2/by-app 2>/dev/null
		get http://127.0.0.1:8080/by-port 2>/dev/null
		podinit stop
		grep -a '10.87.0.3.*url' asked | sed 's/.*url://'`, `
mover
/by-app`)
}

func TestPastaKeepsAPodOffTheHostsLoopback(t *testing.T) {
	inLab(t, `
		busybox httpd -vv -f -p 127.0.0.1:8000 -h www 2>asked &
		await get http://127.0.0.1:8000/index.html
		await grep url:/index.html asked
		busybox httpd -p 192.0.2.2:8001 -h "$W/www"
		ask='timeout 2 wget -qO- 2>/dev/null'
		# Without its own 127.0.0.1, the pod routes that address to pasta.
		pod curious "$ask http://127.0.0.1:8000/; $ask http://10.0.2.2:8000/ & $ask http://10.0.2.3:8000/ & ip addr flush lo; $ask http://127.0.0.1:8000/; wait; wget -qO- http://192.0.2.2:8001/" \
			'  securityContext: {capabilities: {add: [NET_ADMIN]}}
securityContext: {sysctls: [{name: net.ipv4.conf.all.route_localnet, value: "1"}]}'
		podinit run -q --net pasta curious.yaml 2>/dev/null
		grep -ac 'url:/$' asked || :`, `
hello from afar
0`)
}

func TestNamedNetworks(t *testing.T) {
	inLab(t, `
		echo 'nameserver 203.0.113.1' >/etc/resolv.conf
		cni lab bridge '"dns": {"nameservers": ["198.51.100.1"], "search": ["example"]},' ', {"type": "portmap", "capabilities": {"portMappings": true}}'
		pod web 'echo neighbour >/index.html; exec httpd -f -h /' 'terminationGracePeriodSeconds: 0'
		podinit run -d --config config.yaml --net lab web.yaml
		await get http://10.99.0.2/
		pod both 'wget -qO- http://10.99.0.2/ http://web/'
		podinit run -q --config config.yaml --net lab both.yaml
		rm net.d/*
		podinit stop web
		remains`, `
web
neighbour
hello from afar`)
}
