# A preStop sleep delays TERM for its own container only.
apiVersion: v1
kind: Pod
metadata:
  name: hook-pre-stop-sleep
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: sleeps
    image: localhost/busybox:1
    command: [sh, -c, 'trap "ls /v; exit 0" TERM; touch /v/up; sleep 600 & wait']
    lifecycle:
      preStop:
        sleep: {seconds: 3}
    volumeMounts: [{name: v, mountPath: /v}]
  - name: prompt
    image: localhost/busybox:1
    command: [sh, -c, 'trap "sleep 0.5; touch /v/prompt-stopped; exit 0" TERM; until [ -e /v/up ]; do sleep 0.1; done; echo stop this pod; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
