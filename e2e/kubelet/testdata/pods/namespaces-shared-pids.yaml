# With shareProcessNamespace, a container can see and signal another, and read its files.
apiVersion: v1
kind: Pod
metadata:
  name: namespaces-shared-pids
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: server
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo HUP; exit 0" HUP; echo private >/tmp/file; echo $$$$ >/v/new; mv /v/new /v/pid; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: client
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/pid ]; do sleep 0.1; done; pid=$(cat /v/pid); [ $pid != 1 ] && cat /proc/$pid/root/tmp/file && kill -HUP $pid']
    volumeMounts: [{name: v, mountPath: /v}]
