# A preStop that outlasts the grace period is given up, and TERM still comes before KILL.
apiVersion: v1
kind: Pod
metadata:
  name: hook-pre-stop-overruns
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo TERM; exit 0" TERM; echo stop this pod; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sleep, '600']}
