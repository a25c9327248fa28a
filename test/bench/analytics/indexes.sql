ALTER TABLE cities ADD PRIMARY KEY (city_id);
ALTER TABLE riders ADD PRIMARY KEY (rider_id);
ALTER TABLE drivers ADD PRIMARY KEY (driver_id);
ALTER TABLE trips ADD PRIMARY KEY (rider_id, trip_id);
ALTER TABLE payments ADD PRIMARY KEY (trip_id);
CREATE INDEX ON trips (driver_id);
