"""Guards for Hugging Face's libraries. Neither is imported unless the job has done so."""
