package network

import "testing"

// inSharedLab is inLab with testdata/shared.sh, as root.
func inSharedLab(t *testing.T, script, want string) {
	t.Helper()
	inLab(t, ". \"$OLDPWD/testdata/shared.sh\"\n"+script, want)
}

// asRootAndNot runs a script of inSharedLab's both ways.
func asRootAndNot(t *testing.T, script, want string) {
	t.Helper()
	t.Parallel()
	t.Run("root", func(t *testing.T) { inSharedLab(t, script, want) })
	t.Run("user", func(t *testing.T) { inSharedLab(t, "AS=user SUBIDS=someone:200000:65536"+asUser+script, want) })
}

func TestNamesAndServiceAddresses(t *testing.T) {
	asRootAndNot(t, `
		echo -e 'nameserver 127.0.0.53' >/etc/resolv.conf
		serve dns 127.0.0.53:53 198.51.100.1
		workload Deployment web
		workload StatefulSet db 'serviceName: dbs, replicas: 2, podManagementPolicy: Parallel,'
		lone client
		service web "selector: {app: web}, $PORTS"
		service dbs "selector: {app: db}, clusterIP: None, ports: [{name: sql, port: 5432}]"
		service early "selector: {app: db}, clusterIP: None, publishNotReadyAddresses: true"
		service sticky "selector: {app: db}, sessionAffinity: ClientIP, ports: [{port: 7000}]"
		service self "selector: {app: client}, ports: [{port: 5432}, {name: b, port: 8088, targetPort: 8080}]"
		service nobody "selector: {app: none}, $PORTS"
		service far "type: ExternalName, externalName: web.example"
		apply app
		from client reach http:web:80 http:web.default:80 http:web.default.svc:80 http:web.default.svc.cluster.local:80 \
			tcp:web:5432 tcp:web:7000 udp:web:7000 tcp:web:81 http:nobody:80 tcp:nobody:5432 udp:nobody:7000 \
			tcp:db-1.dbs:5432 tcp:db-2.dbs.default.svc.cluster.local.:5432 tcp:self:5432 http:far:80 http:web.example:80 | named client
		from db-0 reach http:self:8088 | named db-0
		from client resolve a:dbs srv:_sql._tcp.dbs srv:_web._tcp.web cname:far | named db-0 db-1 | sorted
		from client resolve ptr:$(address db-0) | named db-0
		from client reach tcp:sticky:7000{,,,} | sort -u | wc -l
		p exec db-0 -- sh -c 'hostname -f; cat /etc/resolv.conf; env | grep ^SELF_ | sort' | sed 's/10\.86\.0\.[0-9]\{2\}/SELF/'

		echo "- a pod that is not ready"
		p exec db-1 -- touch /tmp/unready
		await answers client tcp:db-1.dbs.default.svc.cluster.local.:5432 'no such name'
		from client resolve a:dbs a:early | named db-0 db-1 | sorted

		echo "- on the host"
		get http://127.0.0.1:8088/
		finish app`, `
http:web:80: web-* <client>
http:web.default:80: web-* <client>
http:web.default.svc:80: web-* <client>
http:web.default.svc.cluster.local:80: web-* <client>
tcp:web:5432: web-* <client>
tcp:web:7000: web-* <client>
udp:web:7000: web-* <client>
tcp:web:81: refused
http:nobody:80: refused
tcp:nobody:5432: refused
udp:nobody:7000: refused
tcp:db-1.dbs:5432: db-1 <client>
tcp:db-2.dbs.default.svc.cluster.local.:5432: no such name
tcp:self:5432: client 10.86.0.1
http:far:80: hello from afar
http:web.example:80: hello from afar
http:self:8088: client <db-0>
a:dbs: [<db-0> <db-1>]
srv:_sql._tcp.dbs: [db-0.dbs.default.svc.cluster.local.:5432 db-1.dbs.default.svc.cluster.local.:5432]
srv:_web._tcp.web: [web.default.svc.cluster.local.:80]
cname:far: [web.example.]
ptr:<db-0>: [db-0.dbs.default.svc.cluster.local.]
1
db-0.dbs.default.svc.cluster.local
search default.svc.cluster.local svc.cluster.local cluster.local
nameserver 10.86.0.1
options ndots:5
SELF_PORT=tcp://SELF:5432
SELF_PORT_5432_TCP=tcp://SELF:5432
SELF_PORT_5432_TCP_ADDR=SELF
SELF_PORT_5432_TCP_PORT=5432
SELF_PORT_5432_TCP_PROTO=tcp
SELF_PORT_8088_TCP=tcp://SELF:8088
SELF_PORT_8088_TCP_ADDR=SELF
SELF_PORT_8088_TCP_PORT=8088
SELF_PORT_8088_TCP_PROTO=tcp
SELF_SERVICE_HOST=SELF
SELF_SERVICE_PORT=5432
SELF_SERVICE_PORT_B=8088
- a pod that is not ready
a:dbs: [<db-0>]
a:early: [<db-0> <db-1>]
- on the host
client 127.0.0.1`)
}

// nginx keeps its connections to the Service, and may not send a POST twice. The app dies at SIGTERM in mid-request.
func TestARolloutFailsNoRequestThroughAService(t *testing.T) {
	inSharedLab(t, `
		version() { workload Deployment web 'replicas: 2,' "env: [{name: VERSION, value: /$1}],"; }
		version 1
		lone client
		service web "selector: {app: web}, $PORTS"
		apply app
		web=$(variable client WEB_SERVICE_HOST)
		echo "daemon off; master_process off; pid $W/nginx.pid; events {} http { access_log off;
			$(printf "%s_temp_path $W; " client_body proxy fastcgi uwsgi scgi)
			upstream web { server $web:80 max_fails=0; keepalive 8; }
			server { listen 9000; location / { proxy_pass http://web; proxy_http_version 1.1;
				proxy_set_header Connection ''; proxy_next_upstream off; } } }" >nginx.conf
		inside client nginx -e stderr -c $W/nginx.conf &
		await answers client http:127.0.0.1:9000 web
		from client pound http://web/ >direct &
		direct=$!
		from client pound http://127.0.0.1:9000/ >proxied &
		proxied=$!
		heard() { grep -q "/$1" direct && grep -q "/$1" proxied; }
		await heard 1
		# A client of UDP that never pauses must move too.
		inside client bash -c "exec 5<>/dev/udp/$web/7000; while sleep .05; do echo >&5; done & while :; do cat <&5; done" \
			>datagrams 2>&1 &
		for next in 2 3; do
			version $next
			apply app
			await heard $next
		done
		await grep -q /3 datagrams
		p exec client -- touch /tmp/enough
		wait $direct $proxied
		grep -h failed direct proxied
		grep -c ^done direct proxied
		finish app`, `
direct:1
proxied:1`)
}

func TestTheNetworkOutlivesItsController(t *testing.T) {
	asRootAndNot(t, `
		workload StatefulSet db
		workload StatefulSet client
		service db "selector: {app: db}, $PORTS"
		apply app
		db=$(variable client-0 DB_SERVICE_HOST)
		# Port 7000 is not known for any protocol, so its first answer decides.
		from client-0 reach tcp:db:7000 | named client-0
		await grep -q db:7000 state/namespaces/default/network/addresses.json
		coproc pool { inside client-0 busybox nc $db 5432; }
		mkfifo questions replies
		inside client-0 busybox nc $db 7000 <questions >replies &
		exec 7>questions 8<replies
		use() {
			echo >&${pool[1]}; read -r first _ <&${pool[0]}
			echo >&7; read -r second _ <&8
			echo "$1: $first $second"
		}
		use before
		pasta=$(pids pasta.--foreground)

		kill -9 $(controller)
		from client-0 reach http:db:80 | named client-0
		use "the controller is killed"

		parent=$(pids podinit.__parent)
		kill -STOP $parent
		kill -9 $(controller) $parent
		await no_controller
		use "its parent too"
		inside client-0 busybox wget -qO- -Y off http://198.51.100.1/
		from client-0 reach http:db:80 >waiting &
		asking=$!
		p scale db 2 >log || cat log
		wait $asking
		sed 's/db-1/db-0/' waiting | named client-0
		p rollout status db >log || cat log
		from db-1 reach tcp:$(address client-0):5432 http:web.example:80 | named db-1 client-0
		use "a new one has taken over"
		[ $pasta = $(pids pasta.--foreground) ] || echo "pasta was replaced"

		echo "- a restart of the machine"
		service another "selector: {app: db}, ports: [{port: 1}]"
		apply app
		# Either of the two would replace the other, if it outlived that for a moment.
		kill -STOP $(pids podinit.__)
		kill -9 $(pids podinit.__) $(pids podinit.pod)
		await no_controller
		await not pasta_runs
		p resume >log 2>&1 || cat log
		await p exec client-0 -- true
		await answers client-0 tcp:$db:5432 db-
		finish app`, `
tcp:db:7000: db-0 <client-0>
before: db-0 db-0
http:db:80: db-0 <client-0>
the controller is killed: db-0 db-0
its parent too: db-0 db-0
hello from afar
http:db:80: db-0 <client-0>
tcp:<client-0>:5432: client-0 <db-1>
http:web.example:80: hello from afar
a new one has taken over: db-0 db-0
- a restart of the machine`)
}

func TestWhoJoinsTheNetwork(t *testing.T) {
	asRootAndNot(t, `
		pod ask 'wget -qO- http://fn/ | cut -c1-3'
		pod place 'hostname -i'
		lone visitor; mv app/visitor.yaml .
		echo "- with no network"
		p run -q --rm place.yaml
		ls state | grep namespaces

		echo "- with one"
		echo "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: fn}, spec: {template: {spec:
			{containers: [{image: fs, command: [peer, peer, identify, now]}]}}}}" >app/fn.yaml
		service visitor "selector: {app: visitor}, $PORTS"
		apply app
		p run -q --rm place.yaml
		p run -q --rm --net shared ask.yaml
		start_pod visitor.yaml
		p run -d --net shared idle.yaml
		await p exec idle -- wget -qO- http://visitor/
		p exec idle -- wget -qO- http://visitor.default.svc/ | named idle

		echo "- another namespace"
		mkdir other
		echo "{apiVersion: v1, kind: Pod, metadata: {name: stranger}, spec: $(spec)}" >other/stranger.yaml
		apply -n other -p 9999:8080 other
		p exec -n other stranger -- peer peer reach no-http:$(address idle):8080 http:visitor.default.svc.cluster.local.:80 |
			sed -E 's/[0-9.]{7,}/IDLE/; s/silence|dial .*unreachable|dial .*no route to host/cut off/'
		from visitor reach http:192.0.2.2:9999 | cut -d' ' -f1,2
		p rm -f visitor idle stranger >/dev/null
		finish app`, `
- with no network
10.0.2.100
- with one
10.0.2.100
fn-
idle
visitor <idle>
- another namespace
no-http:IDLE:8080: cut off
http:visitor.default.svc.cluster.local.:80: no such name
http:192.0.2.2:9999: stranger`)
}

func TestServicesShareTheHostsPorts(t *testing.T) {
	inSharedLab(t, `
		export PODINIT_NETWORK=private
		serve echo 127.0.0.1:5432
		workload StatefulSet blue
		workload StatefulSet green
		sed -i 's/labels: {app: [a-z]*/&, tier: web/' app/*.yaml
		service both "selector: {tier: web}, type: NodePort, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]"
		service blue "selector: {app: blue}, ports: [{port: 5432}, {name: b, port: 81, targetPort: 8080}]"
		apply app
		for _ in 1 2 3 4; do get http://192.0.2.2:30080/; done | sort -u
		p status blue -o json | grep -o '"podinit/ports": *"[^"]*"' | sed 's/.u003e/>/g; s/": */":/'
		from green-0 reach tcp:blue:5432 http:198.51.100.1:80 http:web.example:80 | named green-0

		echo "- a port that was asked for takes a ClusterIP's"
		service green "selector: {app: green}, type: LoadBalancer, ports: [{port: 81, targetPort: 8080}]"
		apply app
		get http://127.0.0.1:81/
		finish app`, `
blue-0 192.0.2.2
green-0 192.0.2.2
"podinit/ports":"127.0.0.1:81/tcp -> 8080, *:30080/tcp -> 8080"
tcp:blue:5432: blue-0 <green-0>
http:198.51.100.1:80: no route
http:web.example:80: no such name
- a port that was asked for takes a ClusterIP's
green-0 127.0.0.1`)
}

func TestTheSharedNetworkFollowsTheHost(t *testing.T) {
	inSharedLab(t, `
		ip route del default
		lone client
		apply app
		ip route add default via 192.0.2.1
		await answers client no-http:web.example:80 afar
		kill -9 $(pids pasta.--foreground)
		await not pasta_runs
		await answers client no-http:web.example:80 afar
		serve dns 127.0.0.1:53 203.0.113.7
		echo 'nameserver 127.0.0.1' >/etc/resolv.conf
		from client resolve a:web.example. a:big.example. a:host.docker.internal.
		serve echo 127.0.0.1:5555
		from client reach tcp:10.86.0.1:5555 no-tcp:10.0.2.2:5555 | cut -d' ' -f2- | grep -c hello
		ipv6
		world busybox httpd -p '[2001:db8::1]:80' -h "$W/www"
		await answers client 'no-http:[2001:db8::1]:80' afar
		finish app

		echo "- through CNI"
		PODINIT_NETWORK=bridge apply app
		from client reach http:198.51.100.1:80
		pasta_runs && echo "pasta runs"
		ip route add 10.86.0.0/16 via 10.87.0.2
		files/peer peer reach no-tcp:$(address client):5432 | named client
		finish app`, `
a:web.example.: [203.0.113.7]
a:big.example.: [203.0.113.7]
a:host.docker.internal.: [192.0.2.2]
0
- through CNI
http:198.51.100.1:80: hello from afar
no-tcp:<client>:5432: silence`)
}
