# Sidecars stop once the main containers have ended, last first, each waiting for the next.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-stop-order
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: first
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "echo first >>/v/order; cat /v/order; exit 0" TERM; touch /v/1; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: second
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "sleep 0.3; echo second >>/v/order; exit 0" TERM; touch /v/2; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: third
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "sleep 0.6; echo third >>/v/order; exit 0" TERM; touch /v/3; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/1 -a -e /v/2 -a -e /v/3 ]; do sleep 0.1; done; echo main >>/v/order']
    volumeMounts: [{name: v, mountPath: /v}]
