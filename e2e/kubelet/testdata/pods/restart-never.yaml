# One container's failure fails the pod, but does not stop its sibling.
apiVersion: v1
kind: Pod
metadata:
  name: restart-never
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: quick
    image: localhost/busybox:1
    command: [sh, -c, 'touch /v/failing; exit 1']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: patient
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/failing ]; do sleep 0.1; done; sleep 2; echo finished']
    volumeMounts: [{name: v, mountPath: /v}]
