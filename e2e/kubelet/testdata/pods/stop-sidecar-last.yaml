# When the pod is stopped, a sidecar runs preStop at once, but gets TERM after the main container.
apiVersion: v1
kind: Pod
metadata:
  name: stop-sidecar-last
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "cat /v/order; exit 0" TERM; touch /v/up; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo preStop of sidecar >>/v/order']}
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      trap 'sleep 2; echo end of main >>/v/order; exit 0' TERM
      until [ -e /v/up ]; do sleep 0.1; done
      echo stop this pod
      sleep 600 & wait
    volumeMounts: [{name: v, mountPath: /v}]
