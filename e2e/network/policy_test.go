package network

import "testing"

func TestNetworkPoliciesAreEnforced(t *testing.T) {
	asRootAndNot(t, `
		for name in db web other; do lone $name; done
		service db "selector: {app: db}, $PORTS"
		echo "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: fn}, spec: {template: {metadata:
			{labels: {app: db}}, spec: {containers: [{image: fs, command: [peer, peer, identify, now]}]}}}}" >fn.yaml
		policy db "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}],
			ports: [{port: sql}, {port: 8000, endPort: 8080}, {port: 7000, protocol: UDP}]}]"
		apply app
		db=$(address db)
		from web reach tcp:$db:5432 http:$db:8080 udp:$db:7000 no-tcp:$db:7000 \
			tcp:db:5432 http:db:80 udp:db:7000 no-tcp:db:7000 | named db web
		from other reach no-tcp:$db:5432 no-udp:$db:7000 no-tcp:db:5432 no-http:db:80 no-udp:db:7000 | named db
		from db reach tcp:$(address other):5432 http:web.example:80 | named db other

		echo "- with the address of another pod"
		inside other ip addr add $(address web)/32 dev eth0
		inside other ip route add $db via 10.86.0.1 src $(address web)
		inside other bash -c "echo forged >/dev/udp/$db/7000"
		inside web bash -c "echo genuine >/dev/udp/$db/7000"
		await eval 'p logs db | grep genuine'
		p logs db | grep -E 'forged|genuine'

		echo "- on the way out"
		world ip addr add 198.51.100.2/32 dev lo
		world busybox httpd -p 198.51.100.2:80 -h "$W/www"
		out='{to: [{ipBlock: {cidr: 198.51.100.0/24, except: [198.51.100.2/32]}}], ports: [{port: 80}]}'
		policy web "podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: [$out]"
		apply app
		service=$(variable web DB_SERVICE_HOST)
		from web reach http:198.51.100.1:80 no-http:198.51.100.2:80 no-tcp:198.51.100.1:53 no-tcp:$db:5432 \
			no-tcp:$service:5432 no-http:$service:80 no-tcp:10.86.0.1:53 | named db | sed "s/$service/SERVICE/"
		policy web "podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: [$out,
			{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}},
			podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}]}]"
		apply app
		from web reach http:web.example:80

		echo "- through a Knative Service"
		apply fn.yaml
		from db reach no-http:fn:80
		rm app/policy-*
		apply --prune app
		from web reach tcp:$db:7000 http:fn:80 | cut -d- -f1 | named web db
		finish app fn.yaml`, `
tcp:<db>:5432: db <web>
http:<db>:8080: db <web>
udp:<db>:7000: db <web>
no-tcp:<db>:7000: silence
tcp:db:5432: db <web>
http:db:80: db <web>
udp:db:7000: db <web>
no-tcp:db:7000: silence
no-tcp:<db>:5432: silence
no-udp:<db>:7000: silence
no-tcp:db:5432: silence
no-http:db:80: silence
no-udp:db:7000: silence
tcp:<other>:5432: other <db>
http:web.example:80: hello from afar
- with the address of another pod
datagram genuine
- on the way out
http:198.51.100.1:80: hello from afar
no-http:198.51.100.2:80: silence
no-tcp:198.51.100.1:53: silence
no-tcp:<db>:5432: silence
no-tcp:SERVICE:5432: silence
no-http:SERVICE:80: silence
no-tcp:10.86.0.1:53: silence
http:web.example:80: hello from afar
- through a Knative Service
no-http:fn:80: silence
tcp:<db>:7000: db <web>
http:fn:80: fn`)
}

func TestAHostWithoutNftablesRefusesAPolicy(t *testing.T) {
	inSharedLab(t, `
		AS="files/peer peer no-nftables"
		lone db; lone client
		service db "selector: {app: db}, $PORTS"
		policy db "podSelector: {}"
		apply app | sed 's/nftables: .*;/...;/'
		p ps -q
		p apply --wait --lenient --image fs=./fs app 2>&1 | grep -o 'networkpolicy/db is not enforced on this host' | uniq
		from client reach http:db:80 tcp:db:5432 udp:db:7000 | named client
		finish app`, `
app/policy-db.yaml:1:1: networkpolicy/db cannot be enforced on this host: ...; load the kernel's nf_tables module, or run without the policy with --lenient
networkpolicy/db is not enforced on this host
http:db:80: db <client>
tcp:db:5432: db <client>
udp:db:7000: db <client>`)
}

func TestComposeNetworksKeepPodsApart(t *testing.T) {
	inSharedLab(t, `
		server='image: fs, command: [peer, peer, identify, now], stop_grace_period: 1s,
			healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8080/"], interval: 200ms, retries: 1000}'
		echo "services:
		  proxy: {$server, hostname: proxy, networks: [front]}
		  api: {$server, hostname: api, networks: {front: {}, back: {aliases: [My_API]}}}
		  db: {$server, hostname: db, networks: [back]}
		networks: {front: {}, back: {internal: true}}" | tr -d '\t' | sed '/^health/s/^/    /' >compose.yaml
		p up -d --image fs=./fs >log 2>&1 || cat log
		db=$(address db)
		from proxy reach tcp:api:5432 no-tcp:$db:5432 http:web.example:80 | named proxy db
		from api reach tcp:db:7000 udp:proxy:7000 | named api
		from db reach tcp:my_api:5432 tcp:proxy:5432 http:198.51.100.1:80 | named db
		p rollout restart db >log 2>&1 && p rollout status db >log || cat log
		[ $(address db) = $db ] || echo "db has moved"
		finish`, `
tcp:api:5432: api <proxy>
no-tcp:<db>:5432: silence
http:web.example:80: hello from afar
tcp:db:7000: db <api>
udp:proxy:7000: proxy <api>
tcp:my_api:5432: api <db>
tcp:proxy:5432: no such name
http:198.51.100.1:80: no route`)
}
