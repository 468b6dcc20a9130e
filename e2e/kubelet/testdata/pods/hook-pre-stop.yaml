# preStop ends before TERM is sent, whether or not it succeeds.
apiVersion: v1
kind: Pod
metadata:
  name: hook-pre-stop
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: passes
    image: localhost/busybox:1
    command: [sh, -c, 'trap "cat /tmp/hook; exit 0" TERM; touch /v/up; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'sleep 0.5; echo passed >/tmp/hook']}
    volumeMounts: [{name: v, mountPath: /v}]
  - name: fails
    image: localhost/busybox:1
    command: [sh, -c, 'trap "cat /tmp/hook; exit 0" TERM; until [ -e /v/up ]; do sleep 0.1; done; echo stop this pod; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo failed >/tmp/hook; exit 1']}
    volumeMounts: [{name: v, mountPath: /v}]
