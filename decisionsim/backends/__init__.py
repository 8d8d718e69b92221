"""Running a plan. The worker and the driver are shared; a back end only places workers."""
