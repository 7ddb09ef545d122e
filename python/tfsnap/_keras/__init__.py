"""What `tfsnap.keras.BackupAndRestore` is made of."""
