"""Plans: several calls under one approval, run as a job, and undone if one fails."""
