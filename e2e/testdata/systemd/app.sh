# An app of shop.yaml, named $1. The database also says whether it can still reach the network.
log=/v/$(hostname)
# An older pasta now and then loses a connection. A network that has gone stays gone.
is_online() {
	for _ in 1 2 3; do
		timeout 6 wget -q -O /dev/null http://192.0.2.1/job.yaml && return
	done
	return 1
}
stop() {
	[ "$1" = db ] || sleep 2
	echo "$1" >>"$log.stops"
	if [ "$1" = db ] && [ -e /sys/class/net/eth0 ] && is_online; then
		echo online >>"$log.stops"
	fi
	exit 0
}
trap 'stop $1' TERM
touch "$log.$1"
sleep 999 &
wait
