# An app of shop.yaml, named $1. The database also says whether it can still reach the network.
log=/v/$(hostname)
stop() {
	[ "$1" = db ] || sleep 2
	echo "$1" >>"$log.stops"
	if [ "$1" = db ] && [ -e /sys/class/net/eth0 ] && wget -q -O /dev/null http://192.0.2.1/job.yaml; then
		echo online >>"$log.stops"
	fi
	exit 0
}
trap 'stop $1' TERM
touch "$log.$1"
sleep 999 &
wait
