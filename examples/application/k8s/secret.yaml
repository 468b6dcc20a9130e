apiVersion: v1
kind: Secret
metadata: {name: db, namespace: notes}
stringData:
  password: change-me
