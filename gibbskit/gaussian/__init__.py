"""The joint normal conditional of many variables: its sparse precision and its factor."""
