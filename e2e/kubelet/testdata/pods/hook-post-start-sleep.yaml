# A sidecar has not started until its postStart has ended.
apiVersion: v1
kind: Pod
metadata:
  name: hook-post-start-sleep
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "exit 0" TERM; sleep 1; touch /v/late; sleep 600 & wait']
    lifecycle:
      postStart:
        sleep: {seconds: 4}
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [ls, /v]
    volumeMounts: [{name: v, mountPath: /v}]
