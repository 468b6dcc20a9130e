# Only the container that failed restarts, with a fresh root and the same volumes.
apiVersion: v1
kind: Pod
metadata:
  name: restart-on-failure
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: flaky
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      echo "root has: $(ls /tmp); volume has: $(ls /v); message has: $(cat /dev/termination-log)"
      [ ! -e /v/mark ] || exit 0
      touch /tmp/mark /v/mark
      printf 'first try' >/dev/termination-log
      exit 5
    volumeMounts: [{name: v, mountPath: /v}]
  - name: steady
    image: localhost/busybox:1
    command: [echo, once]
