# supplementalGroups and fsGroup add to the groups that the image gives the user.
apiVersion: v1
kind: Pod
metadata:
  name: security-groups
spec:
  restartPolicy: Never
  securityContext: {runAsUser: 1000, runAsGroup: 1000, supplementalGroups: [5000, 4000], fsGroup: 6000}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [grep, -E, '^(Uid|Gid|Groups)', /proc/self/status]
