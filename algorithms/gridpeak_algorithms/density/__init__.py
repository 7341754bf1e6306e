"""What DPC, density gravity, STING and the published GS-DPC share."""
