apiVersion: v2
name: ledger
version: 1.10.0
