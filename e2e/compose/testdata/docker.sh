# The verbs of a project's script, for docker-compose.
project=label=com.docker.compose.project=${PWD##*/}
up() { docker-compose "$@" up -d >&2; }
# Unless it is told a time, podman 4.3 kills at once.
down() { docker-compose down --timeout 5 "$@" >&2; }
stop() { docker-compose stop --timeout 5 "$1" >&2; }
start() { docker-compose start "$1" >&2; }
restart() { docker-compose restart "$1" >&2; }
container() { podman ps --all --quiet --filter "$project" --filter "label=com.docker.compose.service=$1" | head -n 1; }
x() {
	service=$(container "$1")
	shift
	podman exec "$service" "$@"
}
has_exited() { [ "$(podman inspect --format '{{.State.Status}}' "$(container "$1")")" = exited ]; }
code() { await has_exited "$1" && echo "$1 exited $(podman inspect --format '{{.State.ExitCode}}' "$(container "$1")")"; }
port() { docker-compose port "$1" "$2" | sed 's/.*://'; }

# podman leaves health checks to systemd's timers, and there is no systemd here.
while grep -q 'healthy' compose.yaml && sleep 0.5; do
	for id in $(podman ps --quiet --filter "$project"); do podman healthcheck run "$id"; done
done >/dev/null 2>&1 &
checker=$!
trap 'kill $checker 2>/dev/null; podman ps --all --quiet --filter "$project" | xargs -r podman rm --force --time 0 >&2' EXIT
