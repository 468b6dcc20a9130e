# A rule restarts a container on the exit codes that it names, and on no others.
apiVersion: v1
kind: Pod
metadata:
  name: restart-rules
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: in
    image: localhost/busybox:1
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
    command: [sh, -c, '[ -e /v/in ] && exit 43; touch /v/in; exit 42']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: not-in
    image: localhost/busybox:1
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: NotIn, values: [0, 1]}}]
    command: [sh, -c, '[ -e /v/not-in ] && exit 1; touch /v/not-in; exit 2']
    volumeMounts: [{name: v, mountPath: /v}]
