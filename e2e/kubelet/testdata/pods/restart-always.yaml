# Always restarts a container that succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: restart-always
spec:
  restartPolicy: Always
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      if [ ! -e /v/mark ]; then touch /v/mark; echo first; exit 0; fi
      trap 'exit 0' TERM
      echo stop this pod
      sleep 600 & wait
    volumeMounts: [{name: v, mountPath: /v}]
