# A sidecar restarts under Never, even after exit 0.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-restarts
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command:
    - sh
    - -c
    - |
      if [ ! -e /v/first ]; then touch /v/first; until [ -e /v/main ]; do sleep 0.1; done; echo leaving; exit 0; fi
      trap 'exit 0' TERM
      echo back; touch /v/second
      sleep 600 & wait
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'touch /v/main; until [ -e /v/second ]; do sleep 0.1; done']
    volumeMounts: [{name: v, mountPath: /v}]
