# A pod is stopped while one container waits to restart.
apiVersion: v1
kind: Pod
metadata:
  name: stop-in-back-off
spec:
  restartPolicy: Always
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: crashes
    image: localhost/busybox:1
    command: [sh, -c, 'echo x >>/v/runs; exit $((10 + $(wc -l </v/runs)))']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: watches
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      trap 'exit 0' TERM
      touch /v/runs
      until [ $(wc -l </v/runs) = 2 ]; do sleep 0.1; done
      sleep 3
      echo stop this pod
      sleep 600 & wait
    volumeMounts: [{name: v, mountPath: /v}]
