# What a project's script can call, besides the verbs of docker.sh or podinit.sh.
mkdir -p out && chmod 777 out

# await CMD...: wait until the command succeeds.
await() {
	deadline=$(($(date +%s) + 60))
	until "$@" >/dev/null 2>&1; do
		[ "$(date +%s)" -lt $deadline ] || { echo "timed out: $*"; return 1; }
		sleep 0.1
	done
}

# try LABEL CMD...: print whether the command succeeds.
try() {
	label=$1
	shift
	if "$@" >&2; then echo "$label: yes"; else echo "$label: no"; fi
}

# lines FILE COUNT: succeed if the file has that many lines, or more.
lines() { [ "$(wc -l <"$1")" -ge "$2" ]; }

# vars SERVICE: print the variables of the service's command that start with T_.
vars() { x "$1" sh -c 'tr "\0" "\n" </proc/1/environ | grep ^T_ | sort'; }

# get SERVICE HOST: print the name of the service that answers at port 80 of the host.
get() { x "$1" sh -c 'wget -qO- "http://$0/name" & get=$!; (sleep 4; kill $get) >/dev/null 2>&1 & wait $get' "$2"; }

# reaches SERVICE HOST: wait until the host answers, and print who did.
reaches() { await answers "$1" "$2" && echo "$1 -> $2: $answer"; }
answers() { answer=$(get "$1" "$2"); }

# fetch PORT: as reaches, for a port of the host.
fetch() { await busybox wget -qO- "http://127.0.0.1:$1/name" && busybox wget -qO- "http://127.0.0.1:$1/name"; }
