# Containers share the network, IPC, the host name and /dev/shm, but not processes or mounts.
apiVersion: v1
kind: Pod
metadata:
  name: namespaces-default
spec:
  restartPolicy: Never
  initContainers:
  - name: first
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "exit 0" TERM; for n in ipc mnt net pid uts; do readlink /proc/self/ns/$n; done >/dev/shm/new; mv /dev/shm/new /dev/shm/first; sleep 600 & wait']
  containers:
  - name: second
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      until [ -e /dev/shm/first ]; do sleep 0.1; done
      for n in ipc mnt net pid uts; do
        grep -qF "$(readlink /proc/self/ns/$n)" /dev/shm/first && echo "$n shared" || echo "$n apart"
      done
