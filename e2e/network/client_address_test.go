package network

import (
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// everywhere runs a script on each network as root, and on those that an ordinary user can have.
func everywhere(t *testing.T, script, want string) {
	t.Helper()
	t.Parallel()
	for name, setUp := range map[string]string{
		"private":         "NET=private",
		"pasta":           "NET=pasta",
		"bridge":          "NET=bridge",
		"private as user": asUser + "NET=private AS=user",
		"pasta as user":   asUser + "NET=pasta AS=user",
	} {
		t.Run(name, func(t *testing.T) { inLab(t, setUp+"\n"+script, want) })
	}
}

// The ports listen on every address, on every IPv4 address, on 127.0.0.1, on the pod's address and on ::1.
func TestAnAppSeesItsClientsAddress(t *testing.T) {
	const seen = `
192.0.2.1 192.0.2.1 192.0.2.1 192.0.2.1 100::1
2001:db8::1 192.0.0.8 192.0.0.8 192.0.0.8 2001:db8::1
192.0.2.2 192.0.2.2 192.0.2.2 192.0.2.2 100::1
127.0.0.1 127.0.0.1 127.0.0.1 ::1
::1 127.0.0.1 127.0.0.1 ::1`
	everywhere(t, `
		ipv6
		mirrors :80 0.0.0.0:81 127.0.0.1:82 '$(IP):83' '[::1]:84'
		start_pod lone.yaml --net $NET $(both 80{80:80,81:81,82:82,83:83,84:84})
		apply web.yaml --net $NET $(both 90{80:80,81:81,82:82,83:83,84:84})
		for tens in 808 908; do
			for host in 192.0.2.2 2001:db8::2; do world files/peer peer ask tcp,udp $host ${tens}{0..4}; done
			ask tcp,udp 192.0.2.2 ${tens}{0..4}
			for host in 127.0.0.1 ::1; do ask tcp,udp $host ${tens}{0,1,2,4}; done
		done
		$AS podinit rm -f lone web`, seen+seen)
}

func TestAnAppOnThePodsAddressOrDeviceSeesItsClient(t *testing.T) {
	inLab(t, `
		ipv6
		mirrors :80 '[fd00:0:0:2::100]:81' '[fd00:0:0:2::100]:82@eth0' 10.0.2.100:82@eth0 :83@eth0
		start_pod lone.yaml --net pasta $(both 8080:80 8081:81 8082:82 8083:83)
		world files/peer peer ask tcp,udp 2001:db8::2 8081
		for host in 192.0.2.2 2001:db8::2; do
			world files/peer peer ask tcp,udp $host 8082
			world files/peer peer ask tcp $host 8083
		done
		ask tcp,udp 127.0.0.1 8081 8082
		echo '# a client that has the address of the pod is not taken for it'
		ip -n world addr add 10.0.2.100/32 dev lo
		ip route add 10.0.2.100 via 192.0.2.1
		ip -n world route add 192.0.2.2 dev downlink src 10.0.2.100
		world files/peer peer ask tcp,udp 192.0.2.2 8080`, `
2001:db8::1
192.0.2.1
192.0.2.1
2001:db8::1
2001:db8::1
fd00:0:0:2::100 10.0.2.100
# a client that has the address of the pod is not taken for it
192.0.0.8`)
}

// A rule in the pod counts what leaves it. Nothing listens on port 81, so the kernel answers with a reset or ICMP.
func TestRepliesStayInThePodAndItStillReachesTheClient(t *testing.T) {
	inEachNetwork(t, `
		ipv6
		mirrors :80
		start_pod lone.yaml --net $NET $(both 8080:80 8081:81)
		inside lone ip rule | grep -c 700.
		inside lone iptables -A OUTPUT ! -o lo
		inside lone ip6tables -A OUTPUT ! -o lo -d 2001:db8::1
		for host in 192.0.2.2 2001:db8::2; do
			world files/peer peer ask udp,tcp $host 8080
			world files/peer peer ask tcp $host 8081
			world bash -c "echo anyone >/dev/udp/$host/8081"
			await eval "inside lone nstat -asz | grep -E 'Icmp6?OutDestUnreachs +[1-9]' |
				grep -c . | grep $((++refused))"
		done
		for tables in iptables ip6tables; do inside lone $tables -vxnL OUTPUT | awk 'NR == 3 {print $1, "left"}'; done
		world files/peer peer mirror 192.0.2.1:80 &
		await eval 'ask tcp 192.0.2.1 80 | grep 192'
		podinit exec lone -- peer peer ask tcp,udp 192.0.2.1 80
		echo "the host has $(ip rule | grep -c 700.) rules"`, `
0
192.0.2.1
refused
2001:db8::1
refused
0 left
0 left
192.0.2.2
the host has 0 rules`)
}

// The pod remembers fewer UDP clients than this, and has routes for fewer too.
func TestManyUDPClientsLeakNothingAndDisplaceNoBusyOne(t *testing.T) {
	inLab(t, `
		ip -n world route add local 100.64.0.0/16 dev lo
		mirrors 0.0.0.0:80
		start_pod lone.yaml --net pasta -p 8080:80/udp
		inside lone iptables -A OUTPUT ! -o lo
		world files/peer peer many-hosts 192.0.2.2:8080 1100
		podinit signal USR1 lone/app
		await eval 'podinit logs lone | grep repeated'
		world files/peer peer many-hosts 192.0.2.2:8080 8300
		inside lone iptables -vxnL OUTPUT | awk 'NR == 3 {print $1, "left"}'
		[ $(inside lone ip route show table 7002 dev lo | wc -l) -le 8192 ] && echo bounded`, `
192.0.2.1
192.0.2.1
0 left
bounded`)
}

func TestAMovedConnectionKeepsItsClientsAddress(t *testing.T) {
	inLab(t, `
		mirrors :80
		apply web.yaml --net private -p 8080:80
		coproc world files/peer peer keep-alive 192.0.2.2:8080
		echo >&${COPROC[1]}; read -r seen first <&${COPROC[0]}
		echo $seen
		sed -i 's/:80"/&, ":81"/' web.yaml
		apply web.yaml
		await eval "! init_of $first | grep ."
		echo >&${COPROC[1]}; read -r seen second <&${COPROC[0]}
		echo $seen
		[ "$first" != "$second" ] && echo moved`, `
192.0.2.1
192.0.2.1
moved`)
}

// The clients follow each other closely, so that the proxy still has the connection of the one before.
func TestAKnativeAppSeesEachClientsAddress(t *testing.T) {
	const seen = "\n127.0.0.1\n192.0.2.1\n2001:db8::1\n127.0.0.1\n"
	t.Parallel()
	for name, setUp := range map[string]string{"root": "NET=pasta", "user": asUser + "NET=private AS=user"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, setUp+`
				ipv6
				mirrors :80
				forge() {
					busybox wget -qO- -Y off --header 'X-Forwarded-For: ::1' --header 'X-Real-IP: ::1' \
						"http://$1:8080/forwarded"
				}
				export -f forge
				for protocol in http1 h2c; do
					sed -i "s/name: http1/name: $protocol/" fn.yaml
					apply fn.yaml --net $NET -p 8080:80
					ask tcp 127.0.0.1 8080
					for host in 192.0.2.2 2001:db8::2; do world files/peer peer ask tcp $host 8080; done
					ask tcp 127.0.0.1 8080
					world bash -c 'forge 192.0.2.2'
				done
				forge 127.0.0.1
				echo 'serving: {trustedProxies: [192.0.2.0/24]}' >proxies.yaml
				apply fn.yaml --config proxies.yaml
				world bash -c 'forge 192.0.2.2'
				$AS podinit rm -f fn`, seen+"HTTP/1.1 [192.0.2.1] []"+seen+`HTTP/2.0 [192.0.2.1] []
HTTP/2.0 [::1, 127.0.0.1] [::1]
HTTP/2.0 [::1, 192.0.2.1] [::1]`)
		})
	}
}

// A read-only /proc/sys in PID 1 stands for a host on which the routes cannot be set up.
func TestWhereRoutesCannotBeMadeAClientGetsTheStandIn(t *testing.T) {
	inLab(t, `
		ipv6
		mirrors :80 '$(IP):81'
		start_pod lone.yaml --net pasta $(both 8080:80 8081:81)
		apply web.yaml --net pasta $(both 9080:80 9081:81)
		for init in $(pids podinit.pod.); do
			files/peer peer seal-proc $init
		done
		for host in 192.0.2.2 2001:db8::2; do world files/peer peer ask tcp,udp $host 8080 8081 9080 9081; done
		await eval 'podinit events lone | grep 100::1'
		podinit events lone | grep -o 'apps see the clients of published ports as [^ ]*'`, `
192.0.0.8 192.0.0.8 192.0.0.8 192.0.0.8
100::1 192.0.0.8 100::1 192.0.0.8
apps see the clients of published ports as 192.0.0.8:
apps see the clients of published ports as 100::1:`)
}

func TestRedisAndPostgreSQLKeepStrangersOut(t *testing.T) {
	podtest.Need(t, "redis-server", "redis-cli", "psql")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(servers) == 0 {
		podtest.Missing(t, "PostgreSQL")
	}
	// These are the rules of the official image: loopback is trusted, and all others need a password.
	inLab(t, strings.ReplaceAll(`
		cat >db.yaml <<'END'
terminationGracePeriodSeconds: 0
apps:
- name: redis
  command: [redis-server, --dir, /tmp, --protected-mode, "yes"]
  readinessProbe: {tcpSocket: {port: 6379}}
- name: postgres
  securityContext: {runAsUser: 65534, runAsGroup: 65534}
  command: [sh, -c, "PG/initdb -N -U postgres -A trust /tmp/db &&
    echo host all all all scram-sha-256 >>/tmp/db/pg_hba.conf && exec PG/postgres -D /tmp/db -k /tmp -h '*'"]
  readinessProbe: {exec: {command: [PG/pg_isready, -h, 127.0.0.1, -U, postgres]}, periodSeconds: 1}
END
		ipv6
		podinit run -d db.yaml --net private -p 6379:6379 -p 5432:5432 >/dev/null
		podinit wait --for ready db
		sql() { $1 psql -XAtw -h $2 -U postgres -c "$3" 2>&1 | grep -o '^[0-9].*\|ALTER ROLE\|no password supplied'; }
		redis-cli -h 127.0.0.1 set key value
		sql '' 127.0.0.1 "alter role postgres password 'secret'"
		for host in 192.0.2.2 2001:db8::2; do
			world redis-cli -h $host set key value 2>&1 | grep -o '^OK\|DENIED'
			sql world $host 'select 1'
			PGPASSWORD=secret sql world $host 'select inet_client_addr()'
		done`, "PG/", filepath.Dir(servers[0])+"/"), `
OK
ALTER ROLE
DENIED
no password supplied
192.0.2.1
DENIED
no password supplied
2001:db8::1`)
}

func TestTheStatusShowsWherePortsAreBound(t *testing.T) {
	inLab(t, `
		mirrors :80
		start_pod lone.yaml --net private -p 8080:80 -p '[::1]:8081:80/udp' -p 127.0.0.2:8082:80
		apply web.yaml --net private -p 9080:80 -p 127.0.0.1:9081:80/udp
		apply fn.yaml --net private
		for name in lone web fn; do
			podinit status $name | sed 's/ (podinit .*//' | grep -o 'publishes.*\|ports:.*'
			podinit status -o json $name | tr -d ' \n' |
				grep -oE '"(ports|hostPorts)":\[[^]]*\]|"podinit/ports":"[^"]*"'
		done | sed -E 's/[0-9]{5}/FREE/'
		echo '# only the pod on that address is blamed'
		serve echo 127.0.0.3:8082
		for address in 127.0.0.2 127.0.0.3; do podinit run --net private idle.yaml -p $address:8082:80; done
		podinit rm -f lone web fn`, `
publishes *:8080/tcp -> 80, [::1]:8081/udp -> 80, 127.0.0.2:8082/tcp -> 80
"ports":[{"bindAddress":"*","hostPort":8080,"containerPort":80,"protocol":"TCP"},`+
		`{"bindAddress":"::1","hostPort":8081,"containerPort":80,"protocol":"UDP"},`+
		`{"bindAddress":"127.0.0.2","hostPort":8082,"containerPort":80,"protocol":"TCP"}]
"hostPorts":["8080/tcp","8081/udp","8082/tcp"]
ports: *:9080/tcp -> 80, 127.0.0.1:9081/udp -> 80
"podinit/ports":"*:9080/tcp->80,127.0.0.1:9081/udp->80"
ports: 127.0.0.1:FREE/tcp -> 80
"podinit/ports":"127.0.0.1:FREE/tcp->80"
# only the pod on that address is blamed
podinit: host port 8082/tcp is in use by pod lone
podinit: host port 8082/tcp is in use by another program or a workload; `+"`ss -lntup`"+` names it`)
}
