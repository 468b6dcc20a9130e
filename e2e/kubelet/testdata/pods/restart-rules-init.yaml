# A rule can retry an init container in a pod that never restarts.
apiVersion: v1
kind: Pod
metadata:
  name: restart-rules-init
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: init
    image: localhost/busybox:1
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [75]}}]
    command: [sh, -c, '[ -e /v/mark ] || { touch /v/mark; exit 75; }']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, main]
