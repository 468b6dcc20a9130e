package network

import "testing"

// With 4,096 descriptors, two for a connection leave room for about 1,700. Knative's proxy needs one for an idle
// connection, and keeps an eighth for its requests.
func TestPortsHoldWhatTheDescriptorsAllowAndSayWhenTheyAreFull(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"a pod":        "NAME=lone START=start_pod HELD=1700 ALL=2200",
		"a Deployment": "NAME=web START=apply HELD=1650 ALL=2200",
		"a Service":    "NAME=fn START=apply HELD=2900 ALL=3500",
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, setUp+`
				mirrors :80
				(ulimit -n 4096; $START $NAME.yaml --net private -p 8080:80)
				fill() {
					coproc world files/peer peer crowd 192.0.2.2:8080 $ALL $HELD 2>>crowd.log
					exec 7<&${COPROC[0]} 8>&${COPROC[1]}
					client=$COPROC_PID
					read -r said <&7
					[ "$said" = "held $HELD" ] && echo 'held enough' || cat crowd.log
				}
				fill
				await eval "podinit events $NAME | grep 'reached their limit'"
				echo '# podinit can still do its own work'
				podinit exec $(podinit ps | grep -o "^$NAME[^ ]*" | sort | tail -n 1) -- echo exec
				podinit status $NAME >/dev/null && echo status
				echo >&8
				read -r said <&7
				echo ${said/$ALL/all}
				wait $client
				warnings=$(podinit events $NAME | grep -c 'reached their limit')
				[ $warnings -le $((SECONDS / 60 + 1)) ] && echo 'one warning'
				echo '# and it stops while clients wait'
				fill
				podinit stop $NAME && echo stopped`, `
held enough
# podinit can still do its own work
exec
status
answered all
one warning
# and it stops while clients wait
held enough
stopped`)
		})
	}
}
