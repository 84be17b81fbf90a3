"""Why a plan or a kernel takes the time that it does."""
