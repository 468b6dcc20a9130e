# After a failed postStart, the restart policy applies.
apiVersion: v1
kind: Pod
metadata:
  name: hook-post-start-retried
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "exit 6" TERM; touch /tmp/up; until [ -e /v/passed ]; do sleep 0.1; done; sleep 1; echo passed']
    lifecycle:
      postStart:
        exec:
          command: [sh, -c, 'until [ -e /tmp/up ]; do sleep 0.1; done; [ -e /v/tried ] || { touch /v/tried; exit 1; }; touch /v/passed']
    volumeMounts: [{name: v, mountPath: /v}]
