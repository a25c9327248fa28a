-- INSERT .. SELECT between tables with different keys.
-- check: SELECT count(*), sum(fare), count(DISTINCT driver_id) FROM earnings
-- undo: TRUNCATE earnings
INSERT INTO earnings SELECT driver_id, trip_id, started_at, fare, tip FROM trips;
