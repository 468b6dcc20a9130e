# Stops the pods in the cgroup directory $1, and returns when they have ended.
# Only the top of each tree of podinit's processes gets a signal: a launcher,
# whose name is $2, a controller, or a PID 1 that has neither. pasta gets none.

stop_supervisors() {
	pids=$(find "$1" -name cgroup.procs -exec cat {} + | tr '\n' ' ')
	found=false
	for pid in $pids; do
		read -r name <"/proc/$pid/comm" || continue
		[ "$name" = podinit ] || [ "$name" = "$2" ] || continue
		read -r stat <"/proc/$pid/stat" || continue
		stat=${stat##*) ? }
		case " $pids" in *" ${stat%% *} "*) continue ;; esac
		# A PID 1 that has exited stays for as long as any app is stuck in the kernel.
		[ -e "/proc/$pid/exe" ] || continue
		kill -TERM "$pid" && kill -CONT "$pid" && found=true
	done
	$found
}

while stop_supervisors "$@" 2>/dev/null </dev/null; do
	sleep 0.2 </dev/null
done
