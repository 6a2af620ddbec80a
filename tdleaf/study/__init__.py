"""`tdleaf compare`: runs that differ in some settings, trained over seeds and rated on one scale."""
