# A closed port fails a probe, whose own grace period beats the pod's.
apiVersion: v1
kind: Pod
metadata:
  name: probe-liveness-tcp
spec:
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 600
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, '[ ! -e /v/mark ] || exit 0; touch /v/mark; exec sleep 600']
    livenessProbe: {tcpSocket: {port: 9}, periodSeconds: 1, failureThreshold: 2, terminationGracePeriodSeconds: 1}
    volumeMounts: [{name: v, mountPath: /v}]
