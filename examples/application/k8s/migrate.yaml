apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: notes}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: localhost/notes:1
          args: [notes, migrate]
          env:
            - {name: PGHOST, value: db}
            - {name: PGUSER, value: notes}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
