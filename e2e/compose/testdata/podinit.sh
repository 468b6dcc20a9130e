# The verbs of a project's script, for podinit. Each project has a state root of its own.
up() { podinit up -d "$@" >&2; }
down() { podinit down "$@" >&2; }
stop() { podinit stop "$1" >&2; }
start() { podinit start "$1" >&2 && await x "$1" true; }
restart() { podinit restart "$1" >&2; }
x() {
	service=$1
	shift
	podinit exec "$service" -- "$@"
}
code() {
	podinit wait "$1-1" >&2
	echo "$1 exited $?"
}
port() { podinit status "$1" | sed -n "s|.*[ :]\([0-9]*\)/tcp -> $2.*|\1|p"; }

trap 'podinit down --volumes >&2' EXIT
