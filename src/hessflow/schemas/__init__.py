"""The documents that hessflow stores."""
