# The verbs of a project's script, for docker-compose.
up() { docker-compose "$@" up -d >&2; }
down() { docker-compose down "$@" >&2; }
stop() { docker-compose stop "$1" >&2; }
start() { docker-compose start "$1" >&2; }
restart() { docker-compose restart "$1" >&2; }
container() { docker-compose ps --all --quiet "$1" | head -n 1; }
x() {
	service=$(container "$1")
	shift
	podman exec "$service" "$@"
}
has_exited() { [ "$(podman inspect --format '{{.State.Status}}' "$(container "$1")")" = exited ]; }
code() { await has_exited "$1" && echo "$1 exited $(podman inspect --format '{{.State.ExitCode}}' "$(container "$1")")"; }
port() { docker-compose port "$1" "$2" | sed 's/.*://'; }

# podman leaves health checks to systemd's timers, and there is no systemd here.
while sleep 0.5; do
	for id in $(podman ps --quiet --filter "label=com.docker.compose.project.working_dir=$PWD"); do
		podman healthcheck run "$id"
	done
done >/dev/null 2>&1 &
checker=$!
trap 'kill $checker; docker-compose --profile "*" down --volumes --timeout 0 >&2' EXIT
