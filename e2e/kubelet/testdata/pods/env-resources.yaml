# Resources as variables: divided, rounded up, and taken from another container.
apiVersion: v1
kind: Pod
metadata:
  name: env-resources
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    resources:
      requests: {cpu: 125m, memory: 32Mi}
      limits: {cpu: 1250m, memory: 100M}
    env:
    - {name: R_CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
    - {name: R_MILLICORES, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
    - {name: R_BYTES, valueFrom: {resourceFieldRef: {resource: requests.memory}}}
    - {name: R_MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    - {name: R_OTHER_REQUEST, valueFrom: {resourceFieldRef: {containerName: other, resource: requests.memory}}}
    - {name: R_UNSET_REQUEST, valueFrom: {resourceFieldRef: {containerName: other, resource: requests.cpu}}}
    command: [sh, -c, 'env | grep ^R_ | sort']
  - name: other
    image: localhost/busybox:1
    resources: {limits: {memory: 64Mi}}
    env: [{name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
    command: [sh, -c, '[ "$CORES" -ge 1 ] && echo without a limit, the cores of the node']
