# A liveness probe does not cut short the stop of a pod.
apiVersion: v1
kind: Pod
metadata:
  name: probe-ends-with-stop
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "touch /tmp/sick; sleep 4; echo drained; exit 0" TERM; echo stop this pod; sleep 600 & wait']
    livenessProbe:
      exec: {command: [test, '!', -e, /tmp/sick]}
      periodSeconds: 1
      timeoutSeconds: 10
      failureThreshold: 1
      terminationGracePeriodSeconds: 1
